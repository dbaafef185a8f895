"""The commands: crax, crax-report and crax-env."""
