import shutil
from pathlib import Path

import pytest

import tfg_ir

TRAINING = Path(__file__).resolve().parents[2] / "examples" / "training"


@pytest.mark.parametrize(
    "named", ["model.ckpt", "/old/place/model.ckpt", "model.ckpt-?????-of-00002"]
)
def test_the_state_file_leads_to_the_metagraph(named, tmp_path):
    folder = shutil.copytree(TRAINING, tmp_path / "run")
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{named}"\n')
    assert "logits" in tfg_ir.load(folder).graph
