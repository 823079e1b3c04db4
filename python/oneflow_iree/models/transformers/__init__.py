"""BERT, DistilBERT, RoBERTa, ALBERT, ELECTRA and BART as OneFlow modules, for inference."""

from oneflow_iree.models.transformers.building import from_config, from_pretrained

__all__ = ["from_config", "from_pretrained"]
