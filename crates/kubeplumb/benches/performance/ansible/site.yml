- name: Change one kubelet setting
  hosts: all
  gather_facts: false
  serial: "{{ at_once }}"
  tasks:
    - name: Write the setting
      ansible.builtin.template:
        src: kubelet.j2
        dest: /etc/default/kubelet
        mode: "0644"
      notify: Restart kubelet

    - name: Restart now, so that the check sees the new process
      ansible.builtin.meta: flush_handlers

    - name: Wait for healthz
      ansible.builtin.uri:
        url: http://127.0.0.1:10248/healthz
      register: health
      until: health.status == 200
      retries: 30
      delay: 1

    - name: Try a pod on each group's first node
      when: tries_pods and inventory_hostname in ["cp1", "w1"]
      delegate_to: cp1
      changed_when: false
      environment:
        KUBECONFIG: /etc/kubernetes/admin.conf
      ansible.builtin.shell: |
        set -e
        name=trial-{{ inventory_hostname }}-{{ max_pods }}
        kubectl run "$name" --image="$(ctr -n k8s.io images list -q | grep -m1 /pause:)" \
          --overrides='{"spec": {"nodeName": "{{ inventory_hostname }}"}}'
        kubectl wait --for=condition=Ready "pod/$name"
        kubectl delete pod "$name" --wait=false

  handlers:
    - name: Restart kubelet
      ansible.builtin.systemd:
        name: kubelet
        state: restarted
