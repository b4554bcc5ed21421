"""ExecuTorch's and ONNX Runtime's own recipes, as their documentation gives them."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.exir import to_edge_transform_and_lower
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static
from torch import Tensor, nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


def stock_lowering(program: torch.export.ExportedProgram, path: Path) -> None:
    path.write_bytes(to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch().buffer)


def stock_executorch(model: nn.Module, calibration: Tensor, precision: str, path: Path) -> None:
    example = (calibration[:1],)
    if precision == "int8":
        quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
        prepared = prepare_pt2e(torch.export.export(model, example).module(), quantizer)
        with torch.no_grad():
            for image in calibration.split(1):
                prepared(image)
        model = convert_pt2e(prepared)
    stock_lowering(torch.export.export(model, example), path)


class CalibrationImages(CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        self.images = iter(images.split(1))

    def get_next(self) -> dict | None:
        image = next(self.images, None)
        return None if image is None else {"image": image.numpy()}


def stock_onnx(model: nn.Module, calibration: Tensor, precision: str, path: Path) -> None:
    """In int8, the older exporter and unsigned activations measure faster than the defaults."""
    torch.onnx.export(
        model,
        (calibration[:1],),
        path,
        input_names=["image"],
        dynamo=precision != "int8",
        external_data=False,
        verbose=False,
    )
    if precision == "int8":
        quant_pre_process(path, path, skip_symbolic_shape=True)
        quantize_static(path, path, CalibrationImages(calibration), per_channel=True, activation_type=QuantType.QUInt8)
