"""Say what a file is, when it is not what was asked for."""

import re

# By their first bytes.
FILE_TYPES = {
    rb"\Z": "empty",
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself (fetch that with `git lfs pull`)",
    rb"(?i)\s*<(!doctype html|html)": "a web page, such as a failed download leaves",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|....ftyp": "an image",
    rb"....ET\d\d": "an ExecuTorch program, whose name has to end in .pte",
    rb"\x08[\x03-\x1f][\x12\x1a\x3a]": "an ONNX model, whose name has to end in .onnx",
    rb"....TFL3": "a TensorFlow Lite model",
    rb"\x89HDF": "an HDF5 file, such as Keras writes",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d|Rar!|7z\xbc\xaf": "a compressed archive (unpack it)",
    rb"PK\x03\x04.{26}[^/]*/data\.pkl|\x80.\x8a\x0al\xfc\x9cF": "a PyTorch checkpoint",
    rb"PK\x03\x04": "a zip archive",
    rb"\x80[\x02-\x05]": "a pickle that torch.save did not write, such as Paddle's .pdparams",
    rb"(\xef\xbb\xbf)?[\t\n\r -~]+\Z": "text",
}


def file_type(content: bytes) -> str | None:
    """Words that complete "the file is ...", or None if its start is like nothing that we know."""
    return next((words for start, words in FILE_TYPES.items() if re.match(start, content[:256], re.DOTALL)), None)
