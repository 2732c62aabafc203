"""What can be measured: the contract, the baselines and the peers."""
