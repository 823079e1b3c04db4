# Each architecture and each head, compiled against eager. Equal sizes let them share kernels.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
from tiny import batch, config, images

from oneflow_iree.models.transformers import from_config
from oneflow_iree.testing import case

ids, mask, types = batch()
with_an_empty_row = batch((7, 0, 5))


def model(architecture, time_major=False, head=None, **changes):
    return from_config(config(architecture, **changes), time_major=time_major, head=head)


bert = model("BertModel")
case("bert/row of padding alone", bert, *with_an_empty_row)
case("distilbert/sequence", model("DistilBertForSequenceClassification"), ids, mask)
case("roberta/span", model("RobertaForQuestionAnswering"), ids, mask)
case("albert/token", model("AlbertForTokenClassification", num_hidden_layers=2), ids, mask, types)
case("electra/time-major", model("ElectraModel", time_major=True), ids.T, mask.T, types.T)
case("bart/sequence", model("BartForSequenceClassification"), ids, mask)
case("vit/image", model("ViTForImageClassification"), images())

masked = model("MobileBertModel", head="masked-lm")
case("mobilebert/masked-lm", masked, ids, mask, types, slow=True)
case("mobilebert/one token", model("MobileBertForSequenceClassification"), ids[:1, :1], slow=True)
case("electra/masked-lm", model("ElectraModel", True, "masked-lm"), ids.T, mask.T, slow=True)
case(
    "vit/oblong",
    model("ViTModel", image_size=[9, 14], patch_size=[4, 3], qkv_bias=False),
    np.float16(images(1, 3, 9, 14)),
    slow=True,
)
case("bert/ids alone", bert, ids.astype(np.int32), slow=True)
case("bert/one token", bert, ids[:1, :1], mask[:1, :1] > 0, slow=True)
case("bart/one token", model("BartForQuestionAnswering"), ids[:1, :1], slow=True)
case(
    "bart/vocabulary",
    model("BartForConditionalGeneration", time_major=True, scale_embedding=True),
    *(array.T for array in (ids, mask, types, *batch((3, 2, 1))[:2])),
    slow=True,
)
