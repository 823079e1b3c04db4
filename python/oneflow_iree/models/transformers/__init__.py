"""BERT and its relatives, BART and ViT as OneFlow modules, for inference."""

from oneflow_iree.models.transformers.building import from_config, from_pretrained

__all__ = ["from_config", "from_pretrained"]
