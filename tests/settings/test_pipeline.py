import pytest

from triton_rag import paths
from triton_rag.cli.main import main
from triton_rag.errors import RagError
from triton_rag.settings.pipeline import Pipeline, load_pipeline


def load(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_pipeline(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("name", sorted(file.stem for file in paths.bundled("pipelines").glob("*.toml")))
def test_bundled_pipelines_survive_the_trip_to_the_steps(name):
    pipeline = load_pipeline(name)
    assert Pipeline.model_validate_json(pipeline.model_dump_json()).model_dump() == pipeline.model_dump()


def test_a_file_extends_another_and_its_paths_are_its_own(tmp_path):
    pipeline = load(tmp_path, 'extends = "gpu-vllm"\n[llm]\nmodel = "./my llama"\n')

    assert (pipeline.llm.engine, pipeline.llm.model) == ("vllm", str(tmp_path / "my llama"))


def test_a_file_saved_on_windows_is_read(tmp_path):
    assert load(tmp_path, "\ufeff[llm]\r\nslots = 7\r\n").llm.slots == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[llm]\nslot = 2", r"unknown setting llm.slot \(did you mean llm.slots\?\)"),
        ("[lmm]\nslots = 2", "unknown setting lmm"),
        ("[llm]\nslots = 0", "llm.slots: Input should be greater than 0"),
        ("[llm]\nengine = 'vlm'", "unknown engine 'vlm'"),
        ("[steps.encoder]\ncount = 2", "steps.encoder.*query_encoder"),
        ("[encoder]\ngpus = [0, 0]", "names a GPU twice"),
        ("[llm", "line 1|end of document"),
        ("extends = 'mine.toml'", "extends itself"),
        ("extends = 'gpu'", "no pipeline 'gpu'.*gpu-vllm"),
        ("[llm]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(RagError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize("command", [["releases", "--coll", "a"], ["keys", "create", "a", "--wr"]])
def test_an_abbreviated_flag_is_refused(command, capsys):
    with pytest.raises(SystemExit):
        main(command)
    assert "unrecognized arguments" in capsys.readouterr().err
