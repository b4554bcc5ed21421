"""Accuracy, PSNR and SSIM on labelled data."""
