apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeName: worker-1
  containers:
    - name: server
      image: kubeplumb.invalid/busybox:1
      command: [sh, -c, "echo served >/tmp/index.html; exec httpd -f -h /tmp"]
      resources: {limits: {memory: 64Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec:
  selector: {app: server}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: control-plane-1
  containers:
    - name: client
      image: kubeplumb.invalid/busybox:1
      command: [sleep, 1d]
