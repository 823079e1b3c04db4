# Each architecture with a dynamic batch and sequence: one module, against eager at several sizes.
# REQUIRES: slow, oneflow
# RUN: %differential %s
from tiny import VOCABULARY, config

from oneflow_iree.models.transformers import from_config
from oneflow_iree.testing import case, f32, i64


def dynamic_case(architecture, *more, axes=("batch", "seq"), head=None, **changes):
    model = from_config(
        config(architecture, max_position_embeddings=80, **changes),
        time_major=axes[0] == "seq",
        head=head,
    )
    inputs = [i64(*axes, low=0, high=limit) for limit in (VOCABULARY, 2, 2)]
    sizes = [(3, 7, 4), (1, 1, 1), (2, 78, 67)]  # The last are longer than one of IREE's tiles.
    named = [dict(zip(("batch", "seq", "target"), x, strict=True)) for x in sizes]
    case(architecture, model, *inputs, *more, sizes=named)


dynamic_case("AlbertForTokenClassification", num_hidden_layers=2)
dynamic_case("BartForSequenceClassification")
dynamic_case("BartForConditionalGeneration", i64("batch", "target", low=0, high=VOCABULARY))
dynamic_case("BertForSequenceClassification")
dynamic_case("DistilBertModel")
dynamic_case("ElectraModel", axes=("seq", "batch"))
dynamic_case("RobertaForQuestionAnswering")
dynamic_case("MobileBertForMaskedLM", head="masked-lm")

vit = from_config(config("ViTForImageClassification"))
case("ViT", vit, f32("batch", 3, 12, 12), sizes=[{"batch": n} for n in (3, 1, 70)])
