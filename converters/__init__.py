"""Turn a checkpoint into ExecuTorch, Core ML and ONNX artifacts."""
