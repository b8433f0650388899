# One host's part of a run. Users' text is in the job's archive alone, so none of it is taken for a template.
- hosts: all
  gather_facts: false
  tasks:
    - name: make the job's folder
      ansible.builtin.file: {path: "~/.cache/pgdrill-hosts/{{ pgdrill_job }}", state: directory, mode: "0700"}
      register: made
    - name: send the job
      ansible.builtin.copy: {src: "{{ pgdrill_local }}/job.tar", dest: "{{ made.path }}/job.tar", mode: "0600"}
    - name: run it
      ansible.builtin.script: "job.sh run {{ made.path | quote }}"
      register: ran
      failed_when: false
    - name: say why there are no results
      ansible.builtin.fail: {msg: "{{ ran.stdout }}"}
      when: ran.rc not in (0, 3)
    # With `become`, fetch holds a whole file in memory several times over, so the results come in pieces.
    - name: list the pieces of its results
      ansible.builtin.find: {paths: "{{ made.path }}/results"}
      register: pieces
    - name: fetch them
      ansible.builtin.fetch: {src: "{{ item }}", dest: "{{ pgdrill_local }}/results/", flat: true}
      loop: "{{ pieces.files | map(attribute='path') | sort }}"
    - name: remove a finished job
      ansible.builtin.file: {path: "{{ made.path }}", state: absent}
      when: ran.rc == 0
    - name: stop it
      ansible.builtin.script: "job.sh stop ~/.cache/pgdrill-hosts/{{ pgdrill_job }}"
      tags: [never, stop]
