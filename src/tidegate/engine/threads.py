"""Stops work that runs in other threads than the main one."""

import threading

# How long an interrupted run waits for its threads to clean up.
STOP_SECONDS = 2


def raise_interrupt_in(thread: threading.Thread) -> None:
    """Gives a thread the KeyboardInterrupt that only the main one gets, so that its work rolls back alike."""
    import ctypes

    if thread.ident and thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(KeyboardInterrupt))
