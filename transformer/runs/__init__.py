"""A run on disk: its folder, its progress and its records, and comparing and plotting several."""
