"""Runs a program on a console of its own, where Ctrl-C reaches nothing else. On POSIX, a signal stands in for it."""

import ctypes
import json
import os
import signal
import struct
import subprocess
import sys
import time

OEM_CODE_PAGE = 437
CTRL_C_EVENT = 0


def run_on_console(words, folder, *, ctrl_c_once_exists=None, ctrl_c_once_shown=None):
    """Returns its exit `code` and the `seconds` from Ctrl-C to its end.

    On Windows, also the console's last `screen` and `code_page`, and what it showed `at_ctrl_c`.
    """
    request = json.dumps([list(map(str, words)), ctrl_c_once_exists, ctrl_c_once_shown])
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    done = subprocess.run(
        [sys.executable, __file__, request], cwd=folder, creationflags=flags, capture_output=True, timeout=900
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)


def screen_of(console):
    if os.name != "nt":
        return ""
    import msvcrt

    kernel, handle = ctypes.windll.kernel32, ctypes.c_void_p(msvcrt.get_osfhandle(console))
    facts = ctypes.create_string_buffer(22)
    assert kernel.GetConsoleScreenBufferInfo(handle, facts)
    columns, rows = struct.unpack_from("hh", facts)
    cells, count = ctypes.create_unicode_buffer(columns * rows + 1), ctypes.c_ulong()
    assert kernel.ReadConsoleOutputCharacterW(handle, cells, columns * rows, 0, ctypes.byref(count))
    return "\n".join(cells[row * columns : (row + 1) * columns].rstrip() for row in range(rows)).rstrip()


def press_ctrl_c(process):
    if os.name == "nt":
        assert ctypes.windll.kernel32.GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0)
    else:
        process.send_signal(signal.SIGINT)


def main(words, file, shown):
    signal.signal(signal.SIGINT, lambda *_: None)
    if os.name == "nt":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # whoever started the tests may have had it ignored
        ctypes.windll.kernel32.SetConsoleOutputCP(OEM_CODE_PAGE)
    seen = {}
    console = os.open("CONOUT$" if os.name == "nt" else os.devnull, os.O_RDWR)
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=console, stderr=console) as process:
        try:
            if file or shown:
                while not (os.path.exists(file) if file else shown in screen_of(console)):
                    assert process.poll() is None, f"it ended before Ctrl-C\n{screen_of(console)}"
                    time.sleep(0.02)
                seen["at_ctrl_c"] = screen_of(console)
                press_ctrl_c(process)
            start = time.monotonic()
            seen |= {"code": process.wait(600), "seconds": time.monotonic() - start, "screen": screen_of(console)}
        finally:
            process.kill()
    if os.name == "nt":
        seen["code_page"] = ctypes.windll.kernel32.GetConsoleOutputCP()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
