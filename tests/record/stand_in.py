"""A torch_npu that only takes notes, with the signatures of the wheels 2.1.0.post8 and 2.14.0."""

from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

RELEASES = ("2.1.0.post8", "2.14.0")


class Stream:
    pass


class Notes:
    def __init__(self):
        self.recording = False
        self.step = None
        self.initialized = True
        self.stream = Stream()
        self.open = {}
        self.ranges = []
        """Closed ranges, as (step, message, stream)."""
        self.config = self.activities = self.saved_to = None
        self.metadata = {}
        self.fails_in = None
        self._last_id = 0

    def start(self, message, stream):
        self.call("range_start")
        # CANN drops these without a word.
        if not self.recording or not message or len(message.encode()) > 127 or message[0] in "=+-@":
            return 0
        self._last_id += 1
        self.open[self._last_id] = (self.step, message, stream)
        return self._last_id

    def end(self, range_id):
        self.ranges.append(self.open.pop(range_id))

    def call(self, name):
        if name == self.fails_in:
            raise RuntimeError(f"{name} is broken")

    def names(self, step=None):
        return [message for at, message, _ in self.ranges if step in (None, at)]


def torch_npu(release):
    notes = Notes()
    module = ModuleType("torch_npu")
    module.__spec__ = ModuleSpec("torch_npu", None)
    module.notes = notes
    mstx, config, schedule, handler = (_oldest if release == RELEASES[0] else _newest)(notes)

    def current_stream(device=None):
        notes.initialized = True
        return notes.stream

    module.npu = SimpleNamespace(
        mstx=mstx,
        is_available=lambda: True,
        is_initialized=lambda: notes.initialized,
        current_stream=current_stream,
    )
    module.profiler = SimpleNamespace(
        profile=_profile(notes),
        schedule=schedule,
        tensorboard_trace_handler=handler,
        _ExperimentalConfig=config,
        ProfilerActivity=SimpleNamespace(CPU="CPU", NPU="NPU"),
        ProfilerLevel=SimpleNamespace(Level0="Level0", Level_none="Level_none"),
        AiCMetrics=SimpleNamespace(AiCoreNone="ACL_AICORE_NONE"),
    )
    return module


# fmt: off
def _oldest(notes):
    def config(profiler_level="Level0", aic_metrics="ACL_AICORE_NONE", l2_cache=False, msprof_tx=False,
               data_simplification=True, record_op_args=False, op_attr=False, gc_detect_threshold=None,
               export_type="text"):
        return locals()

    def schedule(wait, active, warmup=0, repeat=0, skip_first=0):
        return _phases(skip_first + wait, warmup, active)

    def handler(dir_name=None, worker_name=None, analyse_flag=True):
        return lambda _: setattr(notes, "saved_to", dir_name)

    mstx = SimpleNamespace(range_start=lambda message, stream=None: notes.start(message, stream),
                           range_end=lambda range_id: notes.end(range_id))
    return mstx, config, schedule, handler


def _newest(notes):
    def config(profiler_level="Level0", aic_metrics="ACL_AICORE_PIPE_UTILIZATION", l2_cache=False,
               msprof_tx=False, mstx=False, data_simplification=True, record_op_args=False, op_attr=False,
               gc_detect_threshold=None, export_type="text", host_sys=None, mstx_domain_include=None,
               mstx_domain_exclude=None, sys_io=False, sys_interconnection=False):
        return locals()

    def schedule(wait, active, warmup=0, repeat=0, skip_first=0, skip_first_wait=0):
        return _phases(skip_first + wait, warmup, active)

    def handler(dir_name=None, worker_name=None, analyse_flag=True, async_mode=False):
        return lambda _: setattr(notes, "saved_to", dir_name)

    mstx = SimpleNamespace(
        range_start=lambda message, stream=None, domain="default": notes.start(message, stream),
        range_end=lambda range_id, domain="default": notes.end(range_id))
    return mstx, config, schedule, handler
# fmt: on


def _phases(idle, warmup, active):
    return lambda step: idle + warmup <= step < idle + warmup + active


def _profile(notes):
    class Profile:
        """Takes only the keywords, of those that both releases have, that matter to a capture of markers."""

        def __init__(self, *, activities=None, schedule=None, on_trace_ready=None, experimental_config=None):
            notes.call("profile")
            notes.activities, notes.config = activities, experimental_config
            self._schedule, self._on_trace_ready = schedule, on_trace_ready
            self.step_num = 0
            self._first_phase = schedule(0)

        def add_metadata_json(self, key, value):
            notes.metadata[key] = value

        def start(self):
            notes.call("start")
            self._enter(self._first_phase)

        def step(self):
            notes.call("step")
            self.step_num += 1
            self._enter(self._schedule(self.step_num))

        def stop(self):
            self._enter(False)
            notes.call("stop")

        def _enter(self, recording):
            if notes.recording and not recording:
                self._on_trace_ready(self)
            notes.recording, notes.step = recording, self.step_num

    return Profile
