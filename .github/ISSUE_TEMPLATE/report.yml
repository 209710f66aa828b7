name: Hardware report or bug
description: Tell us how any3d does on your GPU. A report that everything passes helps too, above all from an AMD card.
body:
  - type: textarea
    id: doctor
    attributes:
      label: Output of `any3d doctor --json`
      description: It names your GPU and versions, and holds the path of your kernel cache.
      render: json
    validations:
      required: true
  - type: textarea
    id: problem
    attributes:
      label: What you ran, and what happened
      description: The command, the whole error, and what you expected. Leave this empty if nothing went wrong.
