_target_: own_gru.OwnGRU
width: 64
