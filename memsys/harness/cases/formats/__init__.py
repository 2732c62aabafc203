"""Case files, as people save them."""
