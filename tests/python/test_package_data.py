"""The forms of data that Python takes."""

import threading

import builders
import numpy as np
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

MODEL = builders.conv_net()
IMAGES = [feed["image"] for feed in builders.samples(MODEL, 12)]


def quantize(data, model=MODEL, **options):
    return octile.quantize(model, data, effort="quick", method="mse", quantize_all=True, no_verify=True, **options)


class TensorLike:
    """As a torch tensor with a gradient, which must be detached first."""

    def __init__(self, array, detached=False):
        self.array, self.detached, self.ndim = array, detached, array.ndim

    def detach(self):
        return TensorLike(self.array, detached=True)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert self.detached
        return self.array


class Dataset:
    def __getitem__(self, index):
        return IMAGES[index]

    def __len__(self):
        raise TypeError("a stream has no length")


def one_buffer():
    buffer = np.empty_like(IMAGES[0])
    for image in IMAGES:
        buffer[:] = image
        yield buffer
    buffer[:] = np.nan


def unaligned(image):
    return np.frombuffer(b"\0" + image.tobytes(), np.float32, offset=1).reshape(image.shape)


FORMS = {
    "dicts": lambda: ({"image": image} for image in IMAGES),
    "tuples": lambda: [(image,) for image in IMAGES],
    "lists": lambda: [[image] for image in IMAGES],
    "pairs with labels": lambda: [(image, 7) for image in IMAGES],
    "a loader's lists": lambda: ([TensorLike(image), TensorLike(np.array([7]))] for image in IMAGES),
    "dicts with labels": lambda: [{"image": image, "label": 7, "file": ["a.jpg"]} for image in IMAGES],
    "dicts and labels": lambda: [({"image": image}, 7) for image in IMAGES],
    "nested numbers": lambda: [image.tolist() for image in IMAGES],
    "stack": lambda: np.concatenate(IMAGES),
    "stack of batches": lambda: np.stack(IMAGES),
    "dict of stacks": lambda: {"image": np.concatenate(IMAGES)},
    "tensors": lambda: map(TensorLike, IMAGES),
    "stacked tensor": lambda: TensorLike(np.concatenate(IMAGES)),
    "dataset": Dataset,
    "one buffer": one_buffer,
    "float64": lambda: [image.astype(np.float64) for image in IMAGES],
    "big-endian": lambda: [image.astype(">f4") for image in IMAGES],
    "non-contiguous": lambda: [np.asfortranarray(image) for image in IMAGES],
    "unaligned": lambda: [unaligned(image) for image in IMAGES],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    result = quantize(FORMS[form]())
    assert result.report.samples == 12
    assert result.to_bytes() == quantize(IMAGES).to_bytes()


def test_several_inputs_go_by_name_or_by_position():
    model = builders.weighted_conv_net()
    expected = quantize([{"w": np.array(0.5), "image": image} for image in IMAGES], model).plan.ranges

    assert quantize([(image, 0.5) for image in IMAGES], model).plan.ranges == expected
    assert quantize({"image": np.concatenate(IMAGES), "w": 0.5}, model).plan.ranges == expected
    assert quantize([(image,) for image in IMAGES], model, input={"w": 0.5}).plan.ranges == expected
    assert quantize([(image, 2) for image in IMAGES], model).plan.ranges != expected


def test_an_endless_iterator_is_read_lazily_on_the_calling_thread():
    readers = []

    def endless():
        while True:
            readers.append(threading.get_ident())
            yield IMAGES[len(readers) % 12]

    assert quantize(endless(), samples=5).report.samples == 5
    assert set(readers) == {threading.get_ident()}
    assert len(readers) <= 6


def test_a_length_is_reported():
    report = quantize(IMAGES, samples=5).report
    assert (report.samples, report.samples_available) == (5, 12)


@pytest.mark.parametrize("error", [OSError("disk"), KeyboardInterrupt(), SystemExit(1)])
def test_an_iterators_exception_comes_back_as_itself(error):
    def failing():
        yield from IMAGES[:3]
        raise error

    with pytest.raises(type(error)) as caught:
        quantize(failing())
    assert caught.value is error
    assert caught.traceback[-1].name == "failing"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([(IMAGES[0], IMAGES[1])], "sample 0 has 2 items, but the model takes 1 .image.*labels"),
        ([IMAGES[0], "cat.jpg"], "sample 1 is text or a path"),
        ([None], "sample 0 must hold numbers"),
        ([[[1, 2], [3]]], "sample 0"),
        ([{0: IMAGES[0]}], "keys must be the names"),
        ([{"picture": IMAGES[0]}], "picture"),
        ({}, "stacks of one length"),
        ([], "sample"),
        (3, "a path or an iterable"),
        ("", "empty path"),
    ],
)
def test_bad_data_is_explained(data, message):
    with pytest.raises(octile.InputError, match=message):
        quantize(data)
