def devices() -> None:
    """List each backend's devices, and how to get those that are missing."""
    from kernelproof.device_impl.backends import backends
    from kernelproof.device_impl.runtime.client import device_info
    from kernelproof.errors import Unavailable

    targets = [target for backend in backends().values() for target in backend.listed]
    width = max(map(len, targets))
    for target in targets:
        try:
            info = device_info(target)
            about = f"{info.name} ({info.version}){', emulated' * info.emulated}"
            about += f"; has {', '.join(info.features)}" if info.features else ""
        except Unavailable as reason:
            about = f"unavailable: {reason}"
        print(f"{target:{width}}  {about}", flush=True)
