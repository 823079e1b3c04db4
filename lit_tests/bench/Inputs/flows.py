import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi


class _Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16)
        self.register_buffer("count", flow.tensor(0))
        self.register_buffer("rows", flow.zeros(2, 16))


class Scans(_Layers):
    def forward(self, x):
        return ofi.scan(lambda c, row: (self.first(c + row).tanh(), c), x.sum(0)[None], x)[1]


class BySize(_Layers):
    def forward(self, x):
        return self.first(x) if len(x) > 4 else self.second(x)


class Loops(_Layers):
    def forward(self, x):
        return ofi.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, self.first(y)), 0, x)[1]


class Cuts(_Layers):
    def forward(self, x):
        return self.first(x[: (x[:, 0] > -0.5).sum().item()])


class Appends(_Layers):
    """It takes only two calls."""

    def forward(self, x):
        self.rows[self.count] = self.first(x).sum(0)
        self.count += 1
        return self.rows * 2


class Averages(_Layers):
    def forward(self, x):
        self.rows.mul_(0.5).add_(self.first(x)[:2])
        return self.rows * 2, x.sum().item()


class Recurs(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(16, 8)

    def forward(self, x):
        return self.lstm(x[:, None])[0]


def cuts_and_doubles(x):
    count = (x > 1).sum().item()
    first = x.flatten()[:count].clone()
    x.mul_(2)
    return first, count
