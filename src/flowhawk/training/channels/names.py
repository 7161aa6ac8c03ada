"""The name model: convolutions over the characters of a domain's label."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flowhawk.model.names import CHARACTERS, encode_labels
from flowhawk.training.graphs import export_graph

BATCH, LEARNING_RATE = 256, 4e-3


class NameNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(128, 16, padding_idx=0)
        self.convolutions = nn.Sequential(
            nn.Conv1d(16, 48, 3, padding=1), nn.ReLU(), nn.Conv1d(48, 32, 3, padding=1), nn.ReLU()
        )
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))

    def odds(self, labels: torch.Tensor) -> torch.Tensor:
        seen = self.convolutions(self.embedding(labels).transpose(1, 2)) * (labels > 0)[:, None]
        return self.head(torch.cat((seen.amax(dim=2), seen.sum(dim=2) / 12), dim=1))[:, 0]

    def forward(self, labels: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(self.odds(labels))


def random_labels(random: np.random.Generator, count: int) -> np.ndarray:
    """Labels of random letters, digits or hexadecimal, as the simplest generators make them."""
    letters, digits = b"abcdefghijklmnopqrstuvwxyz", b"0123456789"
    alphabets = [np.frombuffer(each, np.uint8) for each in (letters, letters, letters + digits, letters[:6] + digits)]
    labels = np.stack([random.choice(alphabets[row % len(alphabets)], CHARACTERS) for row in range(count)])
    return labels * (np.arange(CHARACTERS) < random.integers(8, 24, count)[:, None])


def fit_names(generated: list[str], real: list[str], updates: int, seed: int = 0) -> bytes:
    """The graph. Each batch is half generated domains, of which a quarter are made up here, and half real ones."""
    torch.manual_seed(seed)
    random, network = np.random.default_rng(seed), NameNetwork()
    hostile, honest = (encode_labels([name.encode() for name in names]) for names in (generated, real))
    hostile = np.concatenate((hostile, random_labels(random, len(hostile) // 3)))
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=updates)
    truth = (torch.arange(BATCH) < BATCH // 2).float()
    for _ in range(updates):
        batch = np.concatenate([each[random.integers(len(each), size=BATCH // 2)] for each in (hostile, honest)])
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(network.odds(torch.from_numpy(batch)), truth).backward()
        optimiser.step()
        schedule.step()
    return export_graph(network, {"labels": honest[:2]}, ["generated"])
