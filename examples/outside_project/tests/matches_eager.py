# REQUIRES: oneflow
# RUN: %differential %s
from oneflow import nn

from oneflow_iree.testing import f32, model_case, seeded

classifier = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 10))
model_case("classifier", seeded(classifier), f32(2, 3, 8, 8))
