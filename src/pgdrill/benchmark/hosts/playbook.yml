# One host's part of a run. The user's text is only in the job's archive, so Ansible expands none as a template.
- hosts: all
  gather_facts: false
  tasks:
    - name: make the job's folder
      ansible.builtin.file: {path: "~/.cache/pgdrill-hosts/{{ pgdrill_job }}", state: directory, mode: "0700"}
      register: job_folder
    - name: send the job
      ansible.builtin.copy: {src: "{{ pgdrill_local }}/job.tar", dest: "{{ job_folder.path }}/job.tar", mode: "0600"}
    - name: run it
      ansible.builtin.script: "job.sh run {{ job_folder.path | quote }}"
      register: job
      failed_when: false
    - name: say why there are no results
      ansible.builtin.fail: {msg: "{{ job.stdout }}"}
      when: job.rc not in (0, 3)
    # With `become`, fetch holds a whole file in memory several times over, so the results come in pieces.
    - name: list the pieces of its results
      ansible.builtin.find: {paths: "{{ job_folder.path }}/results"}
      register: pieces
    - name: fetch them
      ansible.builtin.fetch: {src: "{{ item }}", dest: "{{ pgdrill_local }}/results/", flat: true}
      loop: "{{ pieces.files | map(attribute='path') | sort }}"
    - name: remove a finished job
      ansible.builtin.file: {path: "{{ job_folder.path }}", state: absent}
      when: job.rc == 0
    - name: stop it
      ansible.builtin.script: "job.sh stop ~/.cache/pgdrill-hosts/{{ pgdrill_job }}"
      tags: [never, stop]
