"""Trains sparseg's U-Net in plain PyTorch and writes its model file."""
