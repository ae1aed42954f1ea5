"""PETR and BEVFormer-tiny, from their authors' published configurations.

Each camera and each attention head is a branch of its own in the exported graph. What the originals
compute from camera calibration is an input here. They have no trained weights.
"""

from dataclasses import dataclass

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

CAMERAS = 6
WIDTH = 256
HEADS = 8
HEAD_WIDTH = WIDTH // HEADS
DECODER_LAYERS = 6
OUTPUTS = 10
DEPTH_BINS = 64
PILLAR_POINTS = 4

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Size:
    height: int
    width: int
    queries: int
    grid: int = 0

    @property
    def images(self) -> tuple[int, ...]:
        return CAMERAS, 3, self.height, self.width

    def features(self, stride: int) -> tuple[int, int]:
        return -(-self.height // stride), -(-self.width // stride)


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def per_head(inputs: int, outputs: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(inputs, outputs) for _ in range(HEADS))


def norms(count: int) -> nn.ModuleList:
    return nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(count))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (per_head(WIDTH, HEAD_WIDTH) for _ in range(3))
        self.merge = nn.Linear(WIDTH, WIDTH)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        heads = [
            (query(queries) * HEAD_WIDTH**-0.5 @ key(keys).T).softmax(-1) @ value(values)
            for query, key, value in zip(self.query, self.key, self.value, strict=True)
        ]
        return self.merge(torch.cat(heads, -1))


class DeformableAttention(nn.Module):
    """Each query reads a few points near its reference points, from each of several maps."""

    def __init__(self, query_width: int, points: int, size: tuple[int, int], sets: int = 1) -> None:
        super().__init__()
        self.points, self.size, self.sets = points, size, sets
        self.value = per_head(WIDTH, HEAD_WIDTH)
        self.offsets = per_head(query_width, sets * points * 2)
        self.weights = per_head(query_width, sets * points)

    def forward(self, queries: Tensor, maps: list[Tensor], places: list[Tensor]) -> list[Tensor]:
        """Maps are (pixels, WIDTH), and places (queries, points or 1, 2) within -1 to 1.

        With `sets` at 1 all maps share their offsets and weights; otherwise each has its own.
        """
        pixel = 2 / torch.tensor(self.size[::-1])
        heads: list[list[Tensor]] = [[] for _ in maps]
        for value, offsets, weights in zip(self.value, self.offsets, self.weights, strict=True):
            shifts = offsets(queries).view(-1, self.sets * self.points, 2) * pixel
            shares = weights(queries).view(-1, self.sets, self.points).softmax(-1)
            for i, (pixels, place) in enumerate(zip(maps, places, strict=True)):
                own = i % self.sets
                shift = shifts.split(self.points, 1)[own] if self.sets > 1 else shifts
                image = value(pixels).T.reshape(1, HEAD_WIDTH, *self.size)
                read = grid_sample(image, (place + shift)[None], align_corners=False)
                heads[i].append((read * shares[:, own]).sum((0, 3)))
        return [torch.cat(of_map).T for of_map in heads]


class Predictions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classes, self.boxes = (
            nn.Sequential(two_layers(WIDTH, WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, OUTPUTS))
            for _ in range(2)
        )

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        return self.classes(queries), self.boxes(queries)


def backbone() -> nn.Module:
    return timm.create_model("resnet50", features_only=True, out_indices=(4,))


def as_rows(features: Tensor) -> Tensor:
    return features.view(WIDTH, -1).T


class PetrLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.among_queries, self.to_images = Attention(), Attention()
        self.feed_forward = two_layers(WIDTH, 2048, WIDTH)
        self.norm = norms(3)

    def forward(self, x: Tensor, position: Tensor, keys: Tensor, memory: Tensor) -> Tensor:
        placed = x + position
        x = self.norm[0](x + self.among_queries(placed, placed, x))
        x = self.norm[1](x + self.to_images(x + position, keys, memory))
        return self.norm[2](x + self.feed_forward(x))


class Petr(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.backbone = backbone()
        self.projection = nn.Conv2d(2048, WIDTH, 1)
        self.position_encoder, self.sine_adapter = (
            nn.Sequential(nn.Conv2d(inputs, 1024, 1), nn.ReLU(), nn.Conv2d(1024, WIDTH, 1))
            for inputs in (3 * DEPTH_BINS, 384)
        )
        self.queries, self.position = (nn.Parameter(torch.randn(size.queries, WIDTH)) for _ in "qp")
        self.layers = nn.ModuleList(PetrLayer() for _ in range(DECODER_LAYERS))
        self.predictions = Predictions()

    @staticmethod
    def inputs(size: Size) -> Shapes:
        return {
            "images": size.images,
            "frustum": (CAMERAS, 3 * DEPTH_BINS, *size.features(32)),
            "sines": (CAMERAS, 384, *size.features(32)),
        }

    def forward(self, images: Tensor, frustum: Tensor, sines: Tensor) -> tuple[Tensor, Tensor]:
        features = [self.projection(self.backbone(image)[0]) for image in images.split(1)]
        places = [
            self.position_encoder(points) + self.sine_adapter(waves)
            for points, waves in zip(frustum.split(1), sines.split(1), strict=True)
        ]
        memory = torch.cat([as_rows(camera) for camera in features])
        keys = memory + torch.cat([as_rows(camera) for camera in places])
        x = self.queries
        for layer in self.layers:
            x = layer(x, self.position, keys, memory)
        classes, boxes = self.predictions(x)
        return classes, boxes


class BevEncoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.temporal = DeformableAttention(2 * WIDTH, 4, (size.grid, size.grid), sets=2)
        self.spatial = DeformableAttention(WIDTH, 2 * PILLAR_POINTS, size.features(32))
        self.merge = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.feed_forward = two_layers(WIDTH, 512, WIDTH)
        self.norm = norms(3)
        centres = (2 * torch.arange(size.grid) + 1) / size.grid - 1
        self.register_buffer("cells", torch.cartesian_prod(centres, centres).flip(1)[:, None])

    def forward(
        self,
        x: Tensor,
        previous: Tensor,
        cameras: list[Tensor],
        places: list[Tensor],
        seen: list[Tensor],
    ) -> Tensor:
        before, now = self.temporal(torch.cat([previous, x], 1), [previous, x], [self.cells] * 2)
        x = self.norm[0](x + self.merge[0]((before + now) / 2))
        views = self.spatial(x, cameras, places)
        mixed = torch.stack([view * share for view, share in zip(views, seen, strict=True)]).sum(0)
        x = self.norm[1](x + self.merge[1](mixed))
        return self.norm[2](x + self.feed_forward(x))


class BevDecoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.among_queries = Attention()
        self.to_grid = DeformableAttention(WIDTH, 4, (size.grid, size.grid))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = two_layers(WIDTH, 512, WIDTH)
        self.norm = norms(3)

    def forward(self, x: Tensor, position: Tensor, grid: Tensor, places: Tensor) -> Tensor:
        placed = x + position
        x = self.norm[0](x + self.among_queries(placed, placed, x))
        x = self.norm[1](x + self.merge(self.to_grid(x + position, [grid], [places])[0]))
        return self.norm[2](x + self.feed_forward(x))


class BevFormer(nn.Module):
    """Every cell samples every camera and `seen` weighs the views, which keeps all sizes fixed."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.backbone = backbone()
        self.neck = nn.Sequential(nn.Conv2d(2048, WIDTH, 1), nn.Conv2d(WIDTH, WIDTH, 3, padding=1))
        self.grid = nn.Parameter(torch.randn(size.grid**2, WIDTH))
        self.queries, self.position = (nn.Parameter(torch.randn(size.queries, WIDTH)) for _ in "qp")
        self.places = nn.Parameter(2 * torch.rand(size.queries, 1, 2) - 1)
        self.encoder = nn.ModuleList(BevEncoderLayer(size) for _ in range(3))
        self.decoder = nn.ModuleList(BevDecoderLayer(size) for _ in range(DECODER_LAYERS))
        self.predictions = Predictions()

    @staticmethod
    def inputs(size: Size) -> Shapes:
        cells = size.grid**2
        return {
            "images": size.images,
            "previous_grid": (cells, WIDTH),
            "pillars": (CAMERAS, cells, PILLAR_POINTS, 2),
            "seen": (CAMERAS, cells, 1),
        }

    def forward(
        self, images: Tensor, previous: Tensor, pillars: Tensor, seen: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        cameras = [as_rows(self.neck(self.backbone(image)[0])) for image in images.split(1)]
        places = list(torch.cat([pillars, pillars], 2).unbind())
        shares = list(seen.unbind())
        grid = self.grid
        for layer in self.encoder:
            grid = layer(grid, previous, cameras, places, shares)
        x = self.queries
        for layer in self.decoder:
            x = layer(x, self.position, grid, self.places)
        classes, boxes = self.predictions(x)
        return classes, boxes, grid
