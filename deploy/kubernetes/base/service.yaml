apiVersion: v1
kind: Service
metadata:
  name: modhost
spec:
  selector: { app.kubernetes.io/name: modhost }
  ports:
    - { name: http, port: 7420, targetPort: http }
