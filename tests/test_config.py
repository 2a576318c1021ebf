import subprocess
import sys
from pathlib import Path

import pytest
from helpers import COMPOSER, ROOT, settings

from varicast.config.paths import CONF_DIR


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("pred_lem=3", "Unknown key pred_lem. Did you mean pred_len?"),
        ("+pred_lem=3", "Unknown key pred_lem. Did you mean pred_len?"),
        ("d_model=8", "Did you mean model.d_model?"),
        ("+lr=0.1", "Did you mean optimizer.lr?"),
        ("model.d_modle=8", "Did you mean model.d_model?"),
        ("++model.d_modle=8", "Did you mean model.d_model?"),
        ("+optimizer.lrr=1", "Did you mean optimizer.lr?"),
        ("+dataset.row=1", "Did you mean dataset.rows?"),
        ("optimiser.lr=1", "Did you mean optimizer"),
        ("trainer.max_epoch=1", "Did you mean trainer.max_epochs?"),
        ("trainer.max_epochs=many", "trainer.max_epochs=many is not valid"),
        ("trainer.accelerator=gpuu", "gpuu"),
        ("trainer.limit_test_batches=1", "every test window is scored"),
        ("model=itransfomer", "Did you mean itransformer?"),
        ("dataset=ETTh1", "Did you mean etth1?"),
        ("preset=itransformer/wether", "Did you mean itransformer/weather?"),
        ("preset=null", "preset=none"),
        ("features=X", "'M', 'S' or 'MS'"),
        ("precision=16", "'auto', 'bf16' or 32"),
        ("model.activation=gleu", "'gelu' or 'relu'"),
        ("model.dropout=1.5", "model.dropout=1.5 is not valid"),
        ("model.use_norm=maybe", "model.use_norm=maybe is not valid"),
        ("model.n_heads=7", "d_model=64 is not divisible by n_heads=7"),
        ("model._target_=nowhere.Net", "Cannot load model._target_=nowhere.Net"),
        ("attention=flsh", "Did you mean flash?"),
        ("model.attention=flow", "attention is a config group"),
        ("attention.factor=3", "Unknown key attention.factor"),
        ("loss=hubber", "Did you mean huber?"),
        ("+loss.delt=1", "Unknown key loss.delt"),
        ("loss._target_=torch.nn.Nothing", "Cannot load _target_=torch.nn.Nothing"),
        ("logger=tensorbord", "Did you mean tensorboard?"),
        ("logger=csv +logger.csv.nmae=x", "Did you mean logger.csv.name?"),
        ("callbacks=timer callbacks.timer._target_=torch.nn.ReLU", "is no Callback"),
        ("huber_delta=0.5", "huber_delta=0.5 has no effect: it needs loss=huber"),
        ("optimizer.pct_start=0.1", "it needs optimizer.schedule=one_cycle"),
        ("optimizer.schedule=one_cycle optimizer.beta1=0.5", "optimizer.beta1=0.5 has no effect"),
        ("model=itransformer_plus optimizer.warmup_epochs=1", "has no effect"),
        ("optimizer=sgd optimizer.eps=0.1", "optimizer.eps=0.1 has no effect"),
        ("dataset=etth1 dataset.target=HUFL", "it needs features=S or MS"),
        ("ckpt_path=nowhere", "there is no nowhere"),
        ("name=" + "n" * 300, "at most 255 bytes"),
        ("-m seed=1,2 hydra.sweep.subdir=same", "several runs one folder"),
        ("-m seed=1,2 hydra.launcher.n_job=2", "Unknown key hydra.launcher.n_job"),
        ("-m seed=1,2 pred_lem=3", "Did you mean pred_len?"),
        ("ablation=tdr", "for model=jtft"),
        ("model=naive attention=flow", "model naive has no such option"),
        ("-m model=naive,jtft inverted=true,false", "has no such option"),
        ("model.factor=3", "model.factor=3 has no effect: it needs attention=probsparse"),
        ("model.embed=fixed", "it needs inverted=false"),
        ("model=transformer ablation=wo_temporal_ffn", "it needs inverted=true"),
        ("model=transformer model.label_len=97", "longer than seq_len=96"),
        ("model=jtft seq_len=95", "model.stride=2 must divide"),
        ("model=jtft model.n_time=49", "48 patches"),
        ("inverted=no", "it should be true or false"),
        ("attention=probsparse model.factor=null", "model.factor needs a value"),
        ("-m seed=range(3,1)", "The sweep is empty"),
        ("dataset=[demo,synthetic]", "takes one name"),
        ("pred_len=0", "pred_len=0 is not valid"),
        ("seq_len=5000", "training split has 2,100 rows and needs 5,024"),
        ("pred_len=24,48", "Add -m"),
        ("pred_len", "key=value"),
        ("--pred_len 24", "Unknown flag --pred_len"),
        ("dataset.split=[0.5,0.1,0.1]", "sum to 1"),
        ("dataset.freq=often", "dataset.freq=often is not a step"),
        ("dataset=csv", "dataset.path needs a value"),
        ("dataset.path=load.csv", "Add dataset=csv"),
        ("dataset=csv dataset.path=absent.csv", "absent.csv"),
        ("features=MS dataset.target=load", "no column load. Choose from: v0, v1"),
        ("model=seasonal_naive seq_len=12", "Set seq_len=24 or more"),
        ("-m seed=1,2 model.activation=gelu,gleu", "'gelu' or 'relu'"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, overrides, message):
    code, out, err = cli("train", *overrides.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("dataset", "pred_len", "expected"),
    [
        ("etth1", 192, (2, 256, 1e-4, 32, True, 10)),
        ("etth1", 336, (2, 512, 1e-4, 32, True, 10)),
        ("exchange", 336, (2, 128, 1e-4, 32, True, 1)),
        ("ecl", 96, (3, 512, 5e-4, 16, True, 10)),
        ("traffic", 96, (4, 512, 1e-3, 16, True, 10)),
        ("pems03", 12, (4, 512, 1e-3, 32, True, 10)),
        ("pems07", 24, (2, 512, 1e-3, 32, False, 10)),
        ("pems07", 48, (4, 512, 1e-3, 16, False, 10)),
        ("pems08", 12, (2, 512, 1e-4, 32, True, 10)),
        ("pems08", 96, (4, 512, 1e-3, 16, False, 10)),
    ],
)
def test_published_presets(dataset, pred_len, expected):
    s = settings(f"dataset={dataset}", f"pred_len={pred_len}")
    model = s.model
    found = model["e_layers"], model["d_model"], s.optimizer.lr, s.batch_size, model["use_norm"]
    assert (*found, s.trainer["max_epochs"]) == expected
    assert s.choices.preset == f"itransformer/{dataset}"


def test_the_command_line_beats_the_preset():
    config = settings("dataset=etth1", "pred_len=720", "model.d_model=32")
    assert (config.model["d_model"], config.model["d_ff"]) == (32, 512)
    assert settings("dataset=ili").choices.preset is None
    assert settings("dataset=etth1", "~preset").model["d_ff"] == 2048


def test_every_preset_names_a_real_model_and_dataset():
    presets = list(CONF_DIR.glob("preset/*/*.yaml"))
    assert {path.parent.name for path in presets} <= set(COMPOSER.options("model"))
    assert {path.stem for path in presets} <= set(COMPOSER.options("dataset"))


def test_values_need_no_quotes_for_hydra():
    config = settings(
        "output_dir=résultats (2)", "dataset.target=[T (degC), 温度]", "name=2024", "features=MS"
    )
    assert (config.output_dir, config.name) == ("résultats (2)", "2024")
    assert config.dataset.target == ("T (degC)", "温度")


@pytest.mark.parametrize("path", [r"\\nas\runs", r"C:\runs\(old)\ new", "D:\\"])
def test_backslashes_in_paths_stay(path):
    config = settings("dataset=csv", *(f"{key}={path}" for key in ("output_dir", "dataset.path")))
    assert (config.output_dir, config.dataset.path) == (path, path)


def test_a_comma_in_a_path_starts_no_sweep():
    Path("ток, 2024.csv").touch()
    words = ["dataset=csv", "dataset.path=ток, 2024.csv", "output_dir=a,b/c", "data_dir=d,e"]
    [job] = COMPOSER.jobs(words, multirun=True)
    found = (job.settings.dataset.path, job.settings.output_dir, job.settings.data_dir)
    assert found == ("ток, 2024.csv", "a,b/c", "d,e")
    assert len(COMPOSER.jobs(["dataset=csv", "dataset.path=a.csv,b.csv"], multirun=True)) == 2


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--help"], "itransformer_plus, jtft"),
        (["dataset=etth1", "--cfg", "job", "--resolve"], "d_model: 256"),
        (["typo=1"], "Unknown key typo"),
    ],
)
def test_help_and_typos_do_not_wait_for_torch(argv, expected):
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", *argv]
    done = subprocess.run(command, capture_output=True, text=True)
    assert expected in done.stdout + done.stderr
    assert "torch" not in done.stderr


def test_a_user_config_cannot_hide_behind_a_built_in(cli):
    Path("own/model").mkdir(parents=True)
    Path("own/model/naive.yaml").write_text("_target_: mine.Net")
    assert "name of a built-in" in cli("train", "--config-dir", "own")[2]


def test_options_that_a_model_lacks_are_left_out_of_its_jobs():
    overrides = ["model=itransformer,naive", "attention=full,probsparse", "model.factor=3"]
    assert [job.overrides for job in COMPOSER.jobs(overrides, multirun=True)] == [
        ("model=itransformer", "attention=full"),
        ("model=itransformer", "attention=probsparse", "model.factor=3"),
        ("model=naive",),
        ("model=naive",),
    ]


def test_a_broken_yaml_file(cli):
    Path("own/model").mkdir(parents=True)
    Path("own/model/mine.yaml").write_text("a: [")
    code, _, err = cli("train", "--config-dir", "own", "model=mine")
    assert (code, err.count("\n"), "mine.yaml" in err) == (2, 1, True)
