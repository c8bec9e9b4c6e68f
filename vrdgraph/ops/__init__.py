"""Operations on plain tensors of boxes, pairs and segments, without Python loops over images or pairs."""
