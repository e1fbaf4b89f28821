"""Stand-ins for a card that torch lists and cannot use, made on a machine without one."""

import torch

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU "
    "driver by downloading and installing a new version."
)


def show_unusable_card(patch, fault):
    """`patch` is setattr, or monkeypatch's. The fault is "driver", "architecture" or "busy"."""

    def fail(*arguments):
        raise RuntimeError(OLD_DRIVER if fault == "driver" else "CUDA error: device busy\nSee more")

    # Lightning has torch count cards through NVML, which knows nothing of such faults.
    patch(torch.cuda, "device_count", lambda: 1)
    patch(torch.cuda, "is_available", lambda: True)
    patch(torch.cuda, "_lazy_init", fail)
    if fault != "driver":
        patch(torch.cuda, "init", lambda: None)
        patch(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90", "compute_90"])
        patch(torch.cuda, "get_device_name", lambda card: "GeForce GTX 1080")
        patch(
            torch.cuda, "get_device_capability", lambda card: (8, 6) if fault == "busy" else (6, 1)
        )
