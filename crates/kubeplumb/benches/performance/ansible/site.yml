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

  handlers:
    - name: Restart kubelet
      ansible.builtin.systemd:
        name: kubelet
        state: restarted
