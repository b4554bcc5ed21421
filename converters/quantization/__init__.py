"""Int8: calibration, quantized layers, their simulation, and the float fallback."""
