"""A YOLO-style detector, with the shape of YOLOv8's smallest model and untrained weights.

It has what such detectors are made of: SiLU, blocks that split their channels and join every
intermediate result, a pyramid of pools, a neck that enlarges and joins, and a head that decodes its
boxes inside the graph.
"""

import torch
from torch import Tensor, nn

CLASSES = 80
# Each side of a box is predicted as a distribution over this many distances.
BINS = 16
STRIDES = (8, 16, 32)


def convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class SplitBlock(nn.Module):
    """Half of the channels go through a chain of bottlenecks, and every stage is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.enter = convolution(inputs, outputs)
        self.chain = nn.ModuleList(
            nn.Sequential(convolution(half, half, 3), convolution(half, half, 3))
            for _ in range(depth)
        )
        self.leave = convolution((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        stages = list(self.enter(x).chunk(2, dim=1))
        for bottleneck in self.chain:
            made = bottleneck(stages[-1])
            stages.append(stages[-1] + made if self.residual else made)
        return self.leave(torch.cat(stages, dim=1))


class PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = convolution(channels, channels // 2)
        self.leave = convolution(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.enter(x)]
        for _ in range(3):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, stride=1, padding=2))
        return self.leave(torch.cat(levels, dim=1))


def head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    layers = [convolution(inputs, hidden, 3), convolution(hidden, hidden, 3)]
    return nn.Sequential(*layers, nn.Conv2d(hidden, outputs, 1))


def halving(inputs: int, depth: int) -> nn.Module:
    block = SplitBlock(2 * inputs, 2 * inputs, depth, residual=True)
    return nn.Sequential(convolution(inputs, 2 * inputs, 3, 2), block)


class Detector(nn.Module):
    """Gives the centre, the size and the class scores of a box at each cell of three grids."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.to_fine = nn.Sequential(convolution(3, 16, 3, 2), halving(16, 1), halving(32, 2))
        self.to_middle = halving(64, 2)
        self.to_coarse = nn.Sequential(halving(128, 1), PoolPyramid(256))
        self.upwards = nn.ModuleList([SplitBlock(384, 128), SplitBlock(192, 64)])
        self.shrink = nn.ModuleList(convolution(width, width, 3, 2) for width in (64, 128))
        self.downwards = nn.ModuleList([SplitBlock(192, 128), SplitBlock(384, 256)])
        self.boxes = nn.ModuleList(head(width, 64, 4 * BINS) for width in (64, 128, 256))
        self.scores = nn.ModuleList(head(width, CLASSES, CLASSES) for width in (64, 128, 256))

        # The mean of a distribution is a convolution with fixed weights.
        self.mean = nn.Conv2d(BINS, 1, 1, bias=False)
        self.mean.weight.data = torch.arange(BINS, dtype=torch.float32).view(1, BINS, 1, 1)
        rows = [torch.arange(side // stride) + 0.5 for stride in STRIDES]
        self.cells = torch.cat([torch.cartesian_prod(row, row).flip(1) for row in rows]).T[None]
        self.strides = torch.cat([torch.full([(side // s) ** 2], float(s)) for s in STRIDES])

    def levels(self, image: Tensor) -> list[Tensor]:
        def joined_with_enlarged(level: Tensor, coarser: Tensor) -> Tensor:
            return torch.cat([nn.functional.interpolate(coarser, scale_factor=2), level], dim=1)

        fine = self.to_fine(image)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.upwards[0](joined_with_enlarged(middle, coarse))
        fine = self.upwards[1](joined_with_enlarged(fine, middle))
        middle = self.downwards[0](torch.cat([self.shrink[0](fine), middle], dim=1))
        coarse = self.downwards[1](torch.cat([self.shrink[1](middle), coarse], dim=1))
        return [fine, middle, coarse]

    def forward(self, image: Tensor) -> Tensor:
        batch = image.shape[0]
        grids = [
            torch.cat([self.boxes[i](level), self.scores[i](level)], dim=1).flatten(2)
            for i, level in enumerate(self.levels(image))
        ]
        sides, scores = torch.cat(grids, dim=2).split([4 * BINS, CLASSES], dim=1)
        odds = sides.view(batch, 4, BINS, -1).transpose(1, 2).softmax(dim=1)
        before, after = self.mean(odds).view(batch, 4, -1).chunk(2, dim=1)
        boxes = torch.cat([self.cells + (after - before) / 2, before + after], dim=1)
        return torch.cat([boxes * self.strides, scores.sigmoid()], dim=1)
