from triton_rag.cli.main import main

if __name__ == "__main__":
    main()
