# What the GStreamer element needs. Its library for tensor metadata is among the "bad" plugins.
channels:
  - conda-forge
dependencies:
  - gstreamer >=1.26
  - gst-plugins-base
  - gst-plugins-bad
  - glib
  - zlib
  - expat
