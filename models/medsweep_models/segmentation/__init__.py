"""What any segmenter needs, whatever its networks: slices, augmentation, scores and the registered wrapper."""
