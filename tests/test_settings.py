"""A run's configuration: who has which value, and that no secret gets out."""

import hashlib
import json
import shutil

import pytest

import mstxan as package
from mstxan.model.secrets import MASK, masked_address
from mstxan.record.shareable import loggable
from tests.captures import simple
from tests.findings.lockstep import training, write_job
from tests.support import ROOT, mstxan, read_summary

# As weak as a password can be, so that only its place gives it away.
SECRET = "hunter2"
LEAKS = {
    "remote": f"https://{SECRET}@host/repo.git",
    "https_proxy": f"user:{SECRET}@host:3128",
    "launch": f"docker run --env=HF_TOKEN={SECRET}",
    "endpoint": f"https://host/v1?api_key={SECRET}",
    "data_path": f"https://host/a?Expires=1&Signature={SECRET}",
    "request": f"Authorization: Basic {SECRET}",
    "options": f"--password=ab,{SECRET}",
    "fetch": f"curl -u me:{SECRET} host",
    "login_pair": f"me:{SECRET}",
    "store": f"Server=db;Uid=me;Pwd={SECRET};",
    "argv": ["train.py", "--hub-token", SECRET],
    "short_flags": ["mysql", "-p", SECRET],
    "pairs": [["Authorization", SECRET]],
    "containers": [{"name": "HF_TOKEN", "value": SECRET}],
    "as_text": json.dumps({"a": {"password": SECRET}}),
    "registries": {f"https://me:{SECRET}@host": 1},
    "auth": {"basic": {"user": SECRET}},
    "note": f"密码是{SECRET}",
    "random": f"x9Kq2mZ{SECRET}Lp0vB",
    "anything": f"hf_{SECRET}abcd",
    "HCCL_STORE": f"redis://:{SECRET}@host",
    **dict.fromkeys(["CI_JOB_JWT", "DB_PW", "DBPASS", "SSHKEY", "OBS_SK", "sessionId", "数据库密码"], SECRET),
}
HARMLESS = {
    "HCCL_ALGO": "level0:NA;level1:H-D_R",
    "HCCL_SOCKET_IFNAME": "^=eth0,enp189s0f0",
    "HCCL_HOST_SOCKET_PORT_RANGE": "60000-60050",
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True,max_split_size_mb:32",
    "ASCEND_RT_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "model_name_or_path": "Qwen/Qwen3-235B-A22B-Instruct-2507",
    "architectures": '["LlamaForCausalLM"]',
    "moe_token_dispatcher_type": "alltoall_seq",
    "num_key_value_heads": "8",
    "eos_token_id": "2",
    "use_auth": "true",
    "learning_rate": "3.0000000000000004e-05",
    "library": "2.7.1.post2.dev20251226",
    "chip": "Ascend910B3",
    "run_name": "基线_01",
    "schedule": "1F1B",
}


def everything_in(folder):
    return "\n".join(file.read_text(encoding="utf-8") for file in folder.iterdir())


def values_of(summary):
    return {setting["key"]: setting["values"] for setting in summary["settings"]}


def job_with(folder, *per_rank):
    for rank, metadata in enumerate(per_rank):
        simple(rank).meta(**metadata).write(folder)
    return folder


def write_log(folder, rank, arguments):
    lines = [{"kind": "start", "step": 0, "arguments": arguments}, {"kind": "step", "step": 1, "loss": 1}]
    text = "".join(json.dumps({"format": 1, "rank": rank, **line}) + "\n" for line in lines)
    (folder / f"monitor_log_rank{rank}.jsonl").write_text(text)


def test_no_secret_gets_out_unless_asked_for(prof, analyze, tmp_path):
    job_with(prof, {**LEAKS, "ENV_VARIABLES": LEAKS, "pin": 918273}, {})
    write_log(prof, 0, LEAKS)
    written = everything_in(analyze(prof).folder)
    assert SECRET not in written
    assert "918273" not in written
    assert hashlib.sha256(SECRET.encode()).hexdigest()[:8] not in written

    other = job_with(tmp_path / "other", {"seed": 1}, {})
    mstxan("compare", other, prof, "-o", tmp_path / "compared")
    assert SECRET not in everything_in(tmp_path / "compared")
    mstxan("compare", other, prof, "-o", tmp_path / "compared", "--show-secrets")
    assert SECRET in everything_in(tmp_path / "compared")
    assert SECRET in values_of(analyze(prof, "--show-secrets").summary)["remote"].popitem()[0]


def test_escaped_keys_in_a_traces_header_are_read_and_masked(tmp_path):
    write_job(tmp_path, training(), shape=(1, 3))
    (path,) = tmp_path.iterdir()
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"密码": "hunter2", "批大小": 8}))
    shown = values_of(package.analyze(tmp_path, jobs=1).summary)
    assert shown["批大小"] == {"8": "0"}
    assert "hunter2" not in str(shown["密码"])


def test_no_secret_reaches_the_monitors_log():
    assert SECRET not in json.dumps(loggable(LEAKS))
    assert loggable(LEAKS, show_secrets=True) == LEAKS
    assert loggable(HARMLESS | {"use_auth": True}) == HARMLESS | {"use_auth": True}


def test_harmless_values_are_shown(prof):
    shown = values_of(package.analyze(job_with(prof, HARMLESS), jobs=1).summary)
    assert {key: shown[key] for key in HARMLESS} == {key: {value: "0"} for key, value in HARMLESS.items()}


def test_a_schedulers_address_is_shown_only_if_it_is_plain():
    assert masked_address("tcp://10.0.0.1:8786") == "tcp://10.0.0.1:8786"
    assert masked_address(f"wss://me:{SECRET}@gateway/dask") == MASK


def test_masks_show_which_ranks_differ_and_nothing_else(prof):
    long = "x" * 5000
    ranks = [{"token": name, "same_token": "a", "blob": long + name} for name in ("zzz", "aaa", "zzz")]
    shown = values_of(package.analyze(job_with(prof, *ranks), jobs=1).summary)
    assert shown["token"] == shown["blob"] == {f"{MASK} (1)": "0,2", f"{MASK} (2)": "1"}
    assert shown["same_token"] == {MASK: "0-2"}


def test_what_an_earlier_release_let_through_is_masked_on_reading(tmp_path, analyze):
    saved = shutil.copytree(ROOT / "tests/releases/format-1/output", tmp_path / "saved")
    summary = read_summary(saved)
    values = {LEAKS["remote"]: "0-2", f"http://me:{MASK}@gate?sig={SECRET}": "3"}
    summary["settings"].append({"section": "metadata", "key": "remote", "values": values})
    (saved / "summary.json").write_text(json.dumps(summary))
    output = analyze(saved)
    assert SECRET not in everything_in(output.folder)
    assert list(values_of(output.summary)["remote"].values()) == ["0-2", "3"]


def test_masked_values_are_compared_only_where_both_are_known(tmp_path):
    base = job_with(tmp_path / "base", {"kept_token": "a", "changed_token": "b"})
    new = job_with(tmp_path / "new", {"kept_token": "a", "changed_token": "c"})
    compared = package.compare(base, new, jobs=1)
    assert compared.settings.to_numpy().tolist() == [
        ["metadata", "changed_token", f"{MASK} (1)", f"{MASK} (2)"]
    ]
    assert not any("masked" in note for note in compared.summary["notes"])

    package.analyze(base, jobs=1).write(tmp_path / "saved")
    compared = package.compare(tmp_path / "saved", new, jobs=1)
    assert compared.settings.empty
    assert any("not known" in note and "kept_token" in note for note in compared.summary["notes"])


@pytest.mark.parametrize("others", [{}, {"model": "llama"}])
def test_one_ranks_setting_is_not_the_whole_jobs(prof, analyze, others):
    output = analyze(job_with(prof, others, {**others, "recompute": "full"}, others))
    assert values_of(output.summary)["recompute"] == {"": "0,2", "full": "1"}
    assert "(not set) (rank 0,2); full (rank 1)" in (output.folder / "ticket.md").read_text().replace(
        "\\", ""
    )


def test_a_damaged_rank_keeps_its_settings_and_a_damaged_file_proves_nothing(prof, analyze):
    files = [simple(rank).write(prof) for rank in range(3)]
    texts = ['{"recompute": "none"}', '{"recompute": "full"}', '{"recomp']
    for file, text in zip(files, texts, strict=True):
        (file.parents[1] / "profiler_metadata.json").write_text(text)
    files[1].write_bytes(b"")
    assert values_of(analyze(prof).summary)["recompute"] == {"none": "0", "full": "1"}
    ticket = (analyze(prof, "--ranks", "0,2").folder / "ticket.md").read_text().replace("\\", "")
    assert "| none (rank 0) |" in ticket


def test_tickets_list_no_empty_variables(prof, analyze):
    output = analyze(job_with(prof, {"ENV_VARIABLES": {"EMPTY": "", "FILLED": "1"}}))
    ticket = (output.folder / "ticket.md").read_text()
    assert ("FILLED" in ticket, "EMPTY" in ticket) == (True, False)


def test_training_arguments_that_differ_between_ranks_show(prof):
    job_with(prof, {}, {}, {})
    for rank in range(2):
        write_log(prof, rank, {"seed": 1, "dataloader_num_workers": 4 * rank, "local_rank": rank})
    shown = values_of(package.analyze(prof, jobs=1).summary)
    assert (shown["seed"], shown["dataloader_num_workers"]) == ({"1": "0-2"}, {"0": "0", "4": "1"})
