"""Small models fitted on top of the pretrained ones. `experiments/defaults.toml` refits them."""
