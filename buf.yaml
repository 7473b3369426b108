version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore_only:
    COMMENTS:
      - proto/towpath/internal
breaking:
  use:
    - FILE
