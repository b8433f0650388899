"""One comparison on many hosts, which Ansible reaches."""
