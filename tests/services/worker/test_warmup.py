import streambls
from streambls.nodes import ConvolutionalNetwork
from streambls_services.worker.warmup import warm_up
from tests.services.worker.simulation import World


def test_an_image_model_that_has_learned_nothing_starts_and_learns(tmp_path):
    model = streambls.BLSClassifier(seed=1, nodes=ConvolutionalNetwork((4, 4), 2, 2, 2), solver="gram")
    streambls.save(model, tmp_path / "model.bls")
    world = World(tmp_path, model_file=tmp_path / "model.bls")
    warm_up(world.start().service)
    world.send("events", {"id": "a", "label": 7, **{str(pixel): pixel for pixel in range(16)}})
    assert world.run().model_version == 1
