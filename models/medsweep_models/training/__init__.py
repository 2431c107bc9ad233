"""What trials and packs share: random draws, Adam, precision, compiling and data-parallel replicas."""
