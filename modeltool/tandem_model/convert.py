"""Converts a llama-family safetensors checkpoint to a GGUF file."""

import contextlib
import math
import shutil
from pathlib import Path

import gguf
import numpy as np

from tandem_model.architecture import Architecture, read_architecture
from tandem_model.checkpoint import open_checkpoint
from tandem_model.errors import ModelError, PrepareError
from tandem_model.fields import Fields
from tandem_model.folder import Folder
from tandem_model.progress import ProgressBar
from tandem_model.tensors import PlannedTensor, plan_tensors
from tandem_model.tokenizer import write_tokenizer

# Part of the name of every cached conversion. Raise it when the same input gives another file.
CONVERTER_VERSION = 1

_FILE_TYPES = {
    gguf.GGMLQuantizationType.F32: gguf.LlamaFileType.ALL_F32,
    gguf.GGMLQuantizationType.F16: gguf.LlamaFileType.MOSTLY_F16,
    gguf.GGMLQuantizationType.BF16: gguf.LlamaFileType.MOSTLY_BF16,
    gguf.GGMLQuantizationType.Q8_0: gguf.LlamaFileType.MOSTLY_Q8_0,
}


def convert(folder: Folder, weight_type: str, output: Path) -> None:
    # The small files come first, so that an unsupported model is refused before a long download.
    config = Fields(folder.read_json("config.json"), folder.label("config.json"))
    model = read_architecture(config)
    with contextlib.closing(gguf.GGUFWriter(output, "llama")) as writer:
        model.write(writer)
        write_tokenizer(writer, folder, config, model.vocabulary)
        plan = plan_tensors(model, open_checkpoint(folder), weight_type, folder.label())
        try:
            _write(writer, model, plan, output)
        except UnicodeEncodeError as error:
            raise ModelError(f"{folder.label()} has a broken token or template: {error}") from error


def _write(
    writer: gguf.GGUFWriter, model: Architecture, plan: list[PlannedTensor], output: Path
) -> None:
    size = sum(math.prod(tensor.byte_shape) for tensor in plan)
    free = shutil.disk_usage(output.parent).free
    if size > free:
        raise PrepareError(
            f"the converted model needs {size >> 20} MiB, but {output.parent} has {free >> 20} free"
        )
    writer.add_file_type(_FILE_TYPES[plan[0].type])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for tensor in plan:
        shape = tensor.byte_shape
        writer.add_tensor_info(
            tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.type
        )
    divisors = model.rope.frequency_divisors
    if divisors is not None:
        writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with ProgressBar(desc="converting", total=size) as progress:
        for tensor in plan:
            writer.write_tensor_data(tensor.convert())
            progress.update(math.prod(tensor.byte_shape))
    if divisors is not None:
        writer.write_tensor_data(divisors)
