apiVersion: 1
providers:
  - name: Sidecart
    type: file
    options:
      path: /etc/sidecart
