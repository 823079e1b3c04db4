"""GPT-2, the Llama family and Whisper as OneFlow modules, and generation with them."""

from oneflow_iree.models.decoders.building import from_config, from_pretrained
from oneflow_iree.models.decoders.entry_points import generation_graph
from oneflow_iree.models.decoders.generator import Generator

__all__ = ["Generator", "from_config", "from_pretrained", "generation_graph"]
