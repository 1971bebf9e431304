"""`triton-rag build` with a recipe, over stand-ins for TensorRT-LLM's tools."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub.errors
import psutil
import pytest

from tests.doubles.gpu_machine import A100, B200, H100, trtllm
from tests.harness import wait_for
from triton_rag import paths
from triton_rag.cli.main import main
from triton_rag.engines.supervisor import engine_config
from triton_rag.engines.trtllm.build import engine_folder, loadable_folder
from triton_rag.errors import RagError
from triton_rag.settings.recipe import load_recipe

RECIPES = sorted(file.stem for file in paths.bundled("build/recipes").glob("*.toml"))


def build(machine, capfd, llm, *flags):
    file = machine.pipeline(llm={"engine": "trtllm", "gpus": [0], **llm}, reranker={"enabled": False})
    main(["build", "--pipeline", file, "--json", *flags])
    return json.loads(capfd.readouterr().out)[-1]


def tools(machine):
    return [run["tool"] for run in machine.tool_runs()]


@pytest.mark.parametrize("name", RECIPES)
def test_a_dry_run_needs_no_gpu_no_download_and_writes_nothing(machine, capfd, monkeypatch, name):
    machine.plug_in()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    recipe = load_recipe(name)
    step = build(machine, capfd, {"recipe": name, "gpus": list(range(recipe.gpu_count))}, "--dry-run")
    download, quantize, compile_ = step["command"].splitlines()
    assert f"hf download {recipe.model}" in download
    assert f"--tp_size {recipe.gpu_count}" in quantize
    # Parallelism belongs to the checkpoint, whatever the tutorials say.
    assert (shlex.split(compile_)[0], "--tp_size" in compile_) == ("trtllm-build", False)
    assert not (paths.cache() / "engines").exists()


@pytest.mark.parametrize(
    ("precision", "qformat", "gemm"),
    [
        ("bf16", "full_prec", "auto"),
        ("fp8", "fp8", "disable"),
        ("nvfp4", "nvfp4", "nvfp4"),
        ("int4_awq", "int4_awq", "auto"),
        ("int8_sq", "int8_sq", "auto"),
    ],
)
def test_each_precision_builds_with_legal_flags(machine, precision, qformat, gemm):
    machine.plug_in(B200)
    assert (loadable_folder(trtllm(recipe=machine.recipe(precision=precision))) / "rank0.engine").is_file()
    quantize, compile_ = machine.tool_runs()
    assert (quantize["qformat"], compile_["gemm_plugin"]) == (qformat, gemm)


def test_it_builds_once_on_the_pipelines_cards_and_records_them(machine, capfd):
    machine.plug_in(A100, H100, H100)
    llm = {"recipe": machine.recipe(precision="fp8", tensor_parallel=2, slots=64), "gpus": [1, 2]}
    folder = Path(build(machine, capfd, llm)["folder"])
    assert Path(build(machine, capfd, llm | {"slots": 8})["folder"]) == folder
    assert [(run["tool"], run["cards"]) for run in machine.tool_runs()] == [
        ("quantize", "1,2"),
        ("build", "1,2"),
    ]
    record = json.loads((folder / "triton-rag-build.json").read_text())
    assert record["versions"] == {"tensorrt-llm": "1.2.1", "tensorrt": "10.14.1"}
    assert record["card"] == "H100 (compute capability 9.0)"
    assert [path for path in folder.parent.iterdir() if path.is_dir()] == [folder]


def test_a_changed_recipe_or_checkpoint_is_another_engine(machine):
    first = engine_folder(trtllm(recipe=machine.recipe()))
    assert engine_folder(trtllm(recipe=machine.recipe(slots=8))) != first
    assert engine_folder(trtllm(recipe=machine.recipe())) == first
    Path(machine.checkpoint(), "model.safetensors").touch()
    assert engine_folder(trtllm(recipe=machine.recipe())) != first


@pytest.mark.parametrize(
    ("fault", "message", "runs"),
    [
        ("quantize", "quantizing .* exit status 1", ["quantize", "quantize", "build"]),
        ("build", "compiling .* exit status 1", ["quantize", "build", "build"]),
        ("lose-rank", "wrote no rank1.engine", ["quantize", "build", "build"]),
    ],
)
def test_a_failed_build_leaves_no_engine_and_resumes(machine, monkeypatch, fault, message, runs):
    machine.plug_in(H100, H100)
    settings = trtllm(recipe=machine.recipe(tensor_parallel=2), gpus=(0, 1))
    monkeypatch.setenv("TEST_TOOL_FAULT", fault)
    with pytest.raises(RagError, match=message):
        loadable_folder(settings)
    assert not list(paths.cache().glob("engines/*/*.engine"))
    monkeypatch.delenv("TEST_TOOL_FAULT")
    # As a build that was killed would leave it.
    (stale := Path(f"{engine_folder(settings)}.partial")).mkdir()
    (stale / "rank7.engine").touch()
    assert sorted(file.stem for file in loadable_folder(settings).glob("*.engine")) == ["rank0", "rank1"]
    assert tools(machine) == runs


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda machine, _: machine.plug_in(B200), "built for H100.*is B200"),
        (lambda machine, _: machine.install("tensorrt_llm", "1.2.0"), "tensorrt-llm 1.2.1, not 1.2.0"),
        (lambda machine, _: machine.install("tensorrt", "10.15"), "tensorrt 10.14.1, not 10.15"),
        (lambda _, folder: (folder / "rank0.engine").unlink(), "lacks rank0.engine"),
        (lambda _, folder: (folder / "triton-rag-build.json").write_text("{"), "cannot read"),
    ],
)
def test_an_engine_for_another_machine_is_refused(machine, change, message):
    settings = trtllm(recipe=machine.recipe())
    change(machine, loadable_folder(settings))
    with pytest.raises(RagError, match=f"{message}.*triton-rag build"):
        loadable_folder(settings)


@pytest.mark.parametrize(
    ("cards", "recipe", "message"),
    [
        ([A100], {"precision": "fp8"}, "needs compute capability 8.9"),
        ([], {}, "has 0 usable GPUs"),
        ([H100, B200], {"tensor_parallel": 2}, "one kind of card"),
        ([H100] * 3, {"tensor_parallel": 3}, "32 attention heads"),
        ([H100] * 32, {"tensor_parallel": 32, "precision": "int4_awq"}, "AWQ blocks"),
        ([H100], {"kv_cache_precision": "fp8"}, "needs fp8 or nvfp4"),
        ([H100], {"precision": "fp4"}, "precision Input should be"),
        ([H100], {"tp_size": 2}, "tp_size"),
        ([H100], {"quantize_script": "./absent.py"}, "set quantize_script"),
    ],
)
def test_a_build_that_cannot_work_runs_no_tool(machine, capfd, cards, recipe, message):
    machine.plug_in(*cards)
    with pytest.raises(SystemExit, match=message):
        build(machine, capfd, {"recipe": machine.recipe(**recipe), "gpus": list(range(len(cards) or 1))})
    assert tools(machine) == []


def test_a_gated_model_says_how_to_get_access(machine, capfd, monkeypatch):
    def refuse(*_, **__):
        raise huggingface_hub.errors.GatedRepoError("401", response=Mock())

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(SystemExit, match=r"accept its licence at \S+/gated-org/llama.*HF_TOKEN"):
        build(machine, capfd, {"recipe": machine.recipe(model="gated-org/llama")})


def test_an_engine_folder_from_elsewhere_is_loaded_within_its_limits(machine):
    folder = loadable_folder(trtllm(recipe=machine.recipe(slots=8, context_tokens=1024)))
    (folder / "triton-rag-build.json").unlink()
    theirs = {"model": str(folder), "tokenizer": machine.checkpoint()}
    config = engine_config(trtllm(**theirs))
    assert (config.compiled, config.context_tokens, config.end_ids) == (True, 1024, [2, 0, 3])
    machine.plug_in(H100, H100)
    for change, message in [
        ({"tokenizer": None}, "set llm.tokenizer"),
        ({"slots": 16}, "max_batch_size 8"),
        ({"gpus": (0, 1)}, "built for 1 GPUs"),
        ({"kv_cache_precision": "fp8"}, "without an FP8 KV cache"),
        ({"engine": "vllm"}, "is a TensorRT engine"),
    ]:
        with pytest.raises(RagError, match=message):
            engine_config(trtllm(**theirs | change))
    machine.install("tensorrt_llm", "1.1.0")
    with pytest.raises(RagError, match=r"1\.2\.1, not 1\.1\.0"):
        engine_config(trtllm(**theirs))


def test_a_killed_build_takes_its_tool_along_and_leaves_no_engine(machine, monkeypatch):
    monkeypatch.setenv("TEST_TOOL_FAULT", "hang")
    recipe = machine.recipe()
    file = machine.pipeline(
        llm={"engine": "trtllm", "gpus": [0], "recipe": recipe}, reranker={"enabled": False}
    )
    with subprocess.Popen([sys.executable, "-m", "triton_rag", "build", "--pipeline", file]) as building:
        try:
            wait_for(lambda: list(paths.cache().glob("engines/*/rank0.engine")))
            descendants = psutil.Process(building.pid).children(recursive=True)
        finally:
            building.kill()
    wait_for(lambda: not any(map(is_alive, descendants)))
    assert not engine_folder(trtllm(recipe=recipe)).exists()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
