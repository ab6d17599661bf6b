from fundus_tf.cli.commands import main

main(prog_name="fundus-tf")
