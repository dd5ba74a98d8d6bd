import numpy as np
from scipy import stats

from instan.compiler.backend import Workspace, native
from instan.inference.streams import fill_normal, random_bits, uniform


def normals(count, key):
    out = np.empty(count)
    native(fill_normal)(Workspace(), out, key)
    return out


def test_the_generator_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [random_bits(1234567, k) % 2**64 for k in (1, 2, 3)] == published


def test_normals_are_the_box_muller_transform_of_the_stream():
    u = np.array([uniform(7, k) for k in range(200)])
    radius, angle = np.sqrt(-2 * np.log(1 - u[:100])), 2 * np.pi * (u[100:] - 0.5)
    expected = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])
    np.testing.assert_allclose(normals(200, 7), expected, atol=1e-14)


def test_normals_are_normal_and_streams_independent():
    first, second = (normals(400_000, random_bits(1, k)) for k in (0, 2))
    assert stats.kstest(first, "norm").pvalue > 1e-6
    for a, b in ((first, second), (first[1:], first[:-1]), np.split(first, 2)):
        assert abs(np.corrcoef(a, b)[0, 1]) < 5 / np.sqrt(len(a))
        assert abs(np.corrcoef(a * a, b * b)[0, 1]) < 5 / np.sqrt(len(a))
