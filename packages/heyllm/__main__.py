from heyllm._scripts import heyllm

if __name__ == "__main__":
    heyllm()
