from crax.cli.train import main

main()
