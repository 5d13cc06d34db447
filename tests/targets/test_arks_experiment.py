"""Fashion-MNIST's sources, the attacks, and what training stores."""

import gzip
import hashlib
import sys

import pandas as pd
import pytest
import torch
from running import settings

from kerneldro.arks import smoothed_bound, smoothed_loss
from kerneldro.inputs import extras
from kerneldro.targets.arks import attacks, images, networks, sources, summary, target, training


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A stand-in for the official files, with no Debian package in sight."""
    monkeypatch.setattr(sources, "CHECKSUMS", {"part": hashlib.md5(b"pixels").hexdigest()})
    monkeypatch.setattr(sources, "DEBIAN_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(sources, "OFFICIAL_URL", tmp_path.as_uri())
    (tmp_path / "part.gz").write_bytes(gzip.compress(b"pixels"))
    return tmp_path


@pytest.mark.parametrize("configured", [False, True])
def test_every_source_is_checked(mirror, configured):
    folder = str(mirror) if configured else None
    assert sources.gather(folder) == {"part": b"pixels"}
    for content, message in [(gzip.compress(b"other"), "checksum"), (b"\x1f\x8b\x08", "not read")]:
        (mirror / "part.gz").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            sources.gather(folder)
    (mirror / "part.gz").unlink()
    with pytest.raises(ValueError, match="Install Debian's dataset-fashion-mnist"):
        sources.gather(folder)


def test_without_pytorch_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        extras.require_torch()


def test_attacks_on_a_linear_loss_match_their_closed_forms():
    a, x = torch.tensor([1.0, -2.0, 0.5]), torch.tensor([[0.5, 0.5, 0.95]])

    def loss(z):
        return z @ a + 10

    for found in (attacks.fgsm(loss, x, 0.1), attacks.pgd(loss, x, 0.1)):
        assert found[0].tolist() == pytest.approx([0.6, 0.4, 1.0])
    assert attacks.training_pgd(loss, x, 0.1, 4)[0].tolist() == pytest.approx([0.6, 0.4, 1.0])
    assert attacks.wrm(loss, x, 4, "safeguarded", 2)[0].tolist() == pytest.approx([0.625, 0.25, 1])


def test_cross_entropy_keeps_a_tiny_loss():
    logits, labels = torch.tensor([[1.0, 2, 3], [40, 0, 0]]), torch.tensor([1, 0])
    plain = torch.nn.functional.cross_entropy(logits[:1], labels[:1]).item()
    expected = [plain, 2 * torch.tensor(-40.0).exp().item()]
    assert networks.cross_entropy(logits, labels).tolist() == pytest.approx(expected, 1e-5, 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory, fashion_mnist):
    folder = tmp_path_factory.mktemp("images")
    for name, content in sources.gather(None).items():
        (folder / name).write_bytes(content)
    return [str(path) for path in folder.iterdir()]


def test_training_repeats_to_the_bit_and_a_cut_model_is_named(data, tmp_path):
    small = {"train_images": 1500, "epochs": 2, "batch_size": 50, "seed": 0}
    jobs = target.training(settings("arks", **small))
    first, again, erm, source = (
        training.train(data=data, **jobs[f"{name}_seed0"].settings)["model"]
        for name in ("arks1", "arks1", "erm", "source")
    )
    assert first == again
    assert erm != source
    path = tmp_path / "model.pt"
    path.write_bytes(first)
    x, y = map(torch.from_numpy, images.load(data, "validation", 500))
    assert (networks.load(str(path), torch.device("cpu"))(x).argmax(1) == y).float().mean() > 0.65
    for length in (0, 100, len(first) // 2):
        path.write_bytes(first[:length])
        with pytest.raises(ValueError, match=r"model\.pt is damaged"):
            networks.load(str(path), torch.device("cpu"))


def test_the_authors_network_trains_with_their_ascent(data):
    given = {"network": "authors", "ascent": "amsgrad", "train_images": 32, "epochs": 3}
    jobs = target.training(settings("arks", **given, learning_rate=1e-3, schedule="constant"))
    for name in ("arks1_seed0", "wrm0.5_seed0"):
        history = training.train(data=data, **jobs[name].settings)["history"]
        assert history["objective"].is_monotonic_decreasing


def test_on_real_images_the_proof_lies_above_the_ascent(data, tmp_path):
    job = target.training(settings("arks", train_images=4000, epochs=2))["lipschitz1_seed0"]
    (tmp_path / "model.pt").write_bytes(training.train(data=data, **job.settings)["model"])
    model = networks.load(str(tmp_path / "model.pt"), torch.device("cpu"))
    x, y = map(torch.from_numpy, images.load(data, "validation", 300))
    climbed, bound = (
        smoothed_loss(training.loss_of(model, y), x, 1.0),
        smoothed_bound(model, x, y, 1.0),
    )
    assert (climbed <= bound * (1 + 1e-4)).all()
    assert bound.mean() < 1.5 * climbed.mean()


def test_validation_images_are_never_trained_on():
    with pytest.raises(ValueError, match="at most 55000"):
        target.training(settings("arks", split="validation", train_images=60_000))


def test_the_standard_error_counts_seeds_and_images():
    rows = [
        {"access": access, "size": size, "seed": seed, "error": error}
        for access in ("transferred", "white_box")
        for size in (0, 0.1)
        for seed, error in enumerate([0.46, 0.54])
    ]
    unused = "rho mean_log_loss log_loss_se mean_smoothed confidence_term loss_bound delta split"
    shared = {"method": "erm", "setting": 0, "attack": "pgd", "images": 2500 / 9, "certificate": ""}
    jobs = pd.DataFrame(rows).assign(**shared, **dict.fromkeys(unused.split(), 0))
    headline = summary.summarise(jobs)["headline"].iloc[0]
    assert (headline["transferred"], headline["transferred_se"]) == pytest.approx((0.5, 0.05))


@pytest.mark.parametrize(("network", "sizes"), [("small", 210_618), ("authors", 421_642)])
def test_stored_models_keep_their_layout(network, sizes):
    """Format 1 stores weights under these names, so a network that changes needs a new name."""
    weights = networks.build(network).state_dict()
    layers = {"small": "0257", "authors": "0379"}[network]
    assert list(weights) == [f"{i}.{part}" for i in layers for part in ("weight", "bias")]
    assert sum(tensor.numel() for tensor in weights.values()) == sizes


def test_the_first_layer_has_the_gradients_of_a_plain_convolution():
    from kerneldro.targets.arks.first_layer import FirstLayer

    torch.manual_seed(0)
    layer, x = FirstLayer(16).double(), torch.rand(3, 1, 28, 28).double().requires_grad_()
    outputs = layer(x), torch.nn.functional.conv2d(x, layer.weight, layer.bias, 2, 1)
    ours, plain = (torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()]) for y in outputs)
    torch.testing.assert_close(ours, plain)
