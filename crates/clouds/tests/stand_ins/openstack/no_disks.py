"""A Cinder driver whose volumes hold nothing."""

from cinder.tests.fake_driver import FakeLoggingVolumeDriver


class NoDisks(FakeLoggingVolumeDriver):
    """Cinder's own fake, which would still write an image to a device."""

    def clone_image(self, *_arguments: object) -> tuple[None, bool]:
        """Report the image as copied."""
        return None, True
